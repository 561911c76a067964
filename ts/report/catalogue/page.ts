export * from '../pages.js';
